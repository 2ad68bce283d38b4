"""What a reader sees of an HTML part: its elements, its style sheets and their declarations."""
