# One make for the whole tree. Each folder lists its own files in its local.am.
ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/src -I$(srcdir)/include \
	$(XML_CFLAGS) $(OPENSSL_CFLAGS) $(JANSSON_CFLAGS) $(XXHASH_CFLAGS) $(ZLIB_CFLAGS) $(MHD_CFLAGS)
AM_CFLAGS = -std=c11 -pthread -fstack-protector-strong $(SPEED_CFLAGS) $(WARNING_CFLAGS)
LDADD = libbroker.a $(XML_LIBS) $(OPENSSL_LIBS) $(JANSSON_LIBS) $(XXHASH_LIBS) $(ZLIB_LIBS) $(MHD_LIBS) \
	$(EV_LIBS) $(WSLAY_LIBS) -lm

# Everything but the command's own files, so that the tests link the very same code.
noinst_LIBRARIES = libbroker.a
libbroker_a_SOURCES =
bin_PROGRAMS =
check_PROGRAMS =
EXTRA_PROGRAMS =
TESTS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = bootstrap docs etc/systemd/reprise.service.in

include src/base/local.am
include src/net/local.am
include src/message/local.am
include src/message/filter.am
include src/config/local.am
include src/store/local.am
include src/security/local.am
include src/broker/local.am
include src/admin/local.am
include src/wire/local.am
include src/protocol/local.am
include src/protocol/native/local.am
include src/protocol/core/local.am
include src/protocol/amqp/local.am
include src/protocol/amqp091/local.am
include src/protocol/stomp/local.am
include src/protocol/openwire/local.am
include src/server/local.am
include src/server/http/local.am
include src/client/local.am
include src/cli/local.am
include tests/sim/local.am
include tests/bench/local.am
include tests/fuzz/local.am
include tests/local.am

prometheusdir = $(pkgdatadir)/prometheus
dist_prometheus_DATA = etc/prometheus/alerts.yml

unitdir = $(prefix)/lib/systemd/system

# Filled in here, since `make install` may be given another prefix than configure was.
install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(unitdir)'
	sed 's|@bindir[@]|$(bindir)|' '$(srcdir)/etc/systemd/reprise.service.in' >'$(DESTDIR)$(unitdir)/reprise.service'
	chmod 644 '$(DESTDIR)$(unitdir)/reprise.service'

uninstall-local:
	rm -f '$(DESTDIR)$(unitdir)/reprise.service'

# For .ci/tidy.
print-cppflags:
	@echo $(AM_CPPFLAGS) $(CMOCKA_CFLAGS)

.PHONY: print-cppflags
