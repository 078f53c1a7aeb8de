"""`ovrl episodes`: ImageNav and ObjectNav episodes, and scripted demonstrations, for any scenes."""
