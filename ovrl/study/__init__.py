"""The papers' tables, each as one command."""
