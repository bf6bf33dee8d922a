"""Types that the operator, the runtime and the client share. No I/O."""
