"""Turns a Result into text, Markdown, CSV, JUnit, traces and HTML. Measures nothing."""
