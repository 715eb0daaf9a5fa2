"""The servers that RRS talks to, one file each, and what they share."""
