"""What the parts hand each other. Importing it loads no heavy library."""
