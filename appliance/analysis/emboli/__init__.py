"""The default detector, and the candidates that every detector gives."""
