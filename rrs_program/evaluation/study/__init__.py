"""The qualitative study: a judge model, and blinded sheets for people."""
