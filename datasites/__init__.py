"""The owner's side: meter readers, the store, consent, releases and the runner."""
