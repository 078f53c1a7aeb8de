"""An encoder to a policy, and its evaluation."""
