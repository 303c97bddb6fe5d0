"""The clients that wait on an asyncio event loop."""
