"""The StreamingJob spec and status. The CRD and the field reference are generated from them."""
