"""Who may do what: tokens, scopes and the audit log."""
