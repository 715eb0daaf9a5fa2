"""What earlier releases stored, brought up to date as it is loaded. Nothing else knows a format's number.

Format 1 is that of commit fdcfd4b, and format 2 that of ff30c24. `tests/released/` holds files that each wrote.
"""
