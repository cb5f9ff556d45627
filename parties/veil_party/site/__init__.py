"""What belongs to one site: its file, its policy, its ledger and its approvals."""
