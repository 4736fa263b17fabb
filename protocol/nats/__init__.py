"""The relay across machines, on NATS JetStream. Each site has a stream of its own: its slot."""
