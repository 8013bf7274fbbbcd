"""Several processes as one service, on Kafka. A single process imports none of this."""
