"""What each case is compared with: a git commit, a folder of earlier models, or one model."""
