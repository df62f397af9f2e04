"""What tests of more than one area share."""
