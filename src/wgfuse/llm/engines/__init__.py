"""Engines run a schedule's `Program` on one device: token ids in, and ids or logits out."""
