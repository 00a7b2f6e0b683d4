"""What the server and the clients agree on: settings, seeds, messages and the stream."""
