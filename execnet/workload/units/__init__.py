"""The kinds of thing that one measured inference can be: a call, a step of a stream, or a generated sequence."""
