"""An instance folder: etc/broker.xml and its companions, in the layout that Artemis uses."""

from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

from .support import HOST, Port

PERMISSIONS = [
    "send",
    "consume",
    "browse",
    "manage",
    "createAddress",
    "deleteAddress",
    "createDurableQueue",
    "deleteDurableQueue",
    "createNonDurableQueue",
    "deleteNonDurableQueue",
    "view",
    "edit",
]

_LOGIN_CONFIG = """activemq {
    org.apache.activemq.artemis.spi.core.security.jaas.PropertiesLoginModule required
        org.apache.activemq.jaas.properties.user="artemis-users.properties"
        org.apache.activemq.jaas.properties.role="artemis-roles.properties";
};
"""


def _element(name, value):
    text = str(value).lower() if isinstance(value, bool) else escape(str(value))
    return f"<{name}>{text}</{name}>"


def _matches(name, settings):
    return "\n".join(
        f"<{name} match={quoteattr(match)}>{''.join(_element(*item) for item in values.items())}</{name}>"
        for match, values in settings.items()
    )


def _address(name, routing, queues):
    inner = "".join(f"<queue name={quoteattr(queue)}/>" for queue in queues)
    return f"<address name={quoteattr(name)}><{routing}>{inner}</{routing}></address>"


def _security_setting(match, permissions):
    inner = "".join(f'<permission type="{kind}" roles="{roles}"/>' for kind, roles in permissions.items())
    return f"<security-setting match={quoteattr(match)}>{inner}</security-setting>"


def _section(name, inner):
    return f"<{name}>\n{inner}\n</{name}>" if inner else ""


def _login_files(users):
    members = {}
    for user, (_, roles) in users.items():
        for role in roles:
            members.setdefault(role, []).append(user)
    logins = "".join(f"{user} = {password}\n" for user, (password, _) in users.items())
    return {
        "login.config": _LOGIN_CONFIG,
        "artemis-users.properties": logins.replace("\\", "\\\\"),
        "artemis-roles.properties": "".join(f"{role} = {','.join(who)}\n" for role, who in members.items()),
    }


class Instance:
    """The files and ports of one broker, ours or a peer. `write` lists the options."""

    def __init__(self, directory, **options):
        self.directory = Path(directory)
        self.etc = self.directory / "etc"
        self.config = self.etc / "broker.xml"
        self.data = self.directory / "data" / "journal"
        self._ports = []
        self.host = HOST
        self.port = self.reserve_port()
        self.http_port = self.reserve_port()
        self.url = f"tcp://{HOST}:{self.port}"
        self.http_url = f"http://{HOST}:{self.http_port}"
        self.options = {}
        self.configure(**options)

    def reserve_port(self):
        """One more port, kept free for as long as the instance lasts."""
        self._ports.append(Port())
        return self._ports[-1].number

    def release_ports(self):
        for port in self._ports:
            port.close()

    def configure(self, **options):
        """Writes the files again, with these options replacing the earlier ones of the same name."""
        self.options.update(options)
        self.write(**self.options)

    def write(self, xml=None, files=None, users=None, **parts):
        """
        xml      a whole broker.xml; @PORT@, @HTTP_PORT@ and @DATA@ are filled in, here and in all raw XML
        files    {name: text or bytes}, put beside broker.xml
        users    {name: (password, [role])}; turns security on
        parts    see `document`
        """
        text = xml or self.document(secure=users is not None, **parts)
        for mark, value in ("@PORT@", self.port), ("@HTTP_PORT@", self.http_port), ("@DATA@", self.data):
            text = text.replace(mark, str(value))
        logins = _login_files(users) if users is not None else {}
        for name, content in {**logins, **(files or {}), "broker.xml": text}.items():
            path = self.etc / name
            path.parent.mkdir(parents=True, exist_ok=True)
            # A running broker must never read half a file.
            draft = path.with_name(path.name + ".draft")
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
            draft.replace(path)

    @staticmethod
    def document(
        secure=False,
        settings=None,
        retry=None,
        queues=(),
        topics=None,
        addresses="",
        security=None,
        acceptor="",
        acceptors="",
        core="",
        reprise="",
        http=False,
    ):
        """
        settings   {match: {element: value}} for address-settings
        retry      the same for retry-setting
        queues     names of anycast queues, each on its own address
        topics     {address: [multicast queue]}
        security   {match: {permission: "role,role"}}; by default the role "admin" may do everything
        acceptor   the parameters of the acceptor's URL, such as "anycastPrefix=/queue/"
        http       whether the management port is on
        addresses, acceptors, core, reprise: raw XML, added inside the element of that name
        """
        if secure and security is None:
            security = {"#": dict.fromkeys(PERMISSIONS, "admin")}
        rules = [_security_setting(*item) for item in (security or {}).items()]
        declared = [_address(queue, "anycast", [queue]) for queue in queues]
        declared += [_address(name, "multicast", members) for name, members in (topics or {}).items()]
        url = f"tcp://{HOST}:@PORT@" + (f"?{acceptor}" if acceptor else "")
        management = f'<http host="{HOST}" port="@HTTP_PORT@"/>' if http else '<http enabled="false"/>'
        return f"""<configuration xmlns="urn:activemq">
<core xmlns="urn:activemq:core">
<journal-directory>@DATA@</journal-directory>
{_element("security-enabled", secure)}
{"" if "disk" in core else _element("max-disk-usage", -1)}
<acceptors><acceptor name="main">{escape(url)}</acceptor>{acceptors}</acceptors>
{_section("security-settings", "".join(rules))}
{_section("address-settings", _matches("address-setting", settings or {}))}
{_section("addresses", "".join(declared) + addresses)}
{core}
</core>
<reprise xmlns="urn:reprise">
{management}
{_matches("retry-setting", retry or {})}
{reprise}
</reprise>
</configuration>
"""
