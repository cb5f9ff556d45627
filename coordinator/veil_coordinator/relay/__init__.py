"""The gRPC service, which stores and forwards the mail of any number of studies."""
