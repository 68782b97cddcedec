import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;

/** An XA transaction id that is told by its name. */
record Branch(String name) implements Xid {
    @Override
    public int getFormatId() {
        return 7;
    }

    @Override
    public byte[] getGlobalTransactionId() {
        return name.getBytes(StandardCharsets.UTF_8);
    }

    @Override
    public byte[] getBranchQualifier() {
        return new byte[] {1, 2};
    }

    boolean isInDoubt(XAResource resource) throws XAException {
        return Arrays.stream(resource.recover(XAResource.TMSTARTRSCAN)).anyMatch(xid -> xid.getFormatId() == 7
            && Arrays.equals(xid.getGlobalTransactionId(), getGlobalTransactionId())
            && Arrays.equals(xid.getBranchQualifier(), getBranchQualifier()));
    }
}
