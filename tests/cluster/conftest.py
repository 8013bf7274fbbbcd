from tests.kafka_mock import mock_kafka  # noqa: F401
