"""`compare` on a range of commits or of releases: where did it become slower?"""
