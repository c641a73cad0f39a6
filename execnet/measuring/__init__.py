"""The one measuring path, which every command that loads a model goes through."""
