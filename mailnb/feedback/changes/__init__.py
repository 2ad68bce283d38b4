"""Works out what has changed in an account since the last pass, and so what people have done.

No mailbox reports a move. It has to be inferred, as when Alice drags a message into Junk:

1. `reading` scans the folders that have changed. The inbox has lost a copy, and Junk has a new
   one, whose fingerprint it reads from the message's start. All that goes into a `Look`.
2. `compare` finds that fingerprint among the messages that are remembered.
3. `upheaval` rules out that the copy came with a folder that was renamed or restored.
4. `rules.observe`, in the package above, sees a message from an ordinary folder arrive in Junk, and
   notes that it is owed a spam label. The pass then has that learned.

If she was so quick that no pass saw the message in her inbox, step 2 finds nothing. `unseen` then
infers the move from the gap that the message left in the inbox's UIDs. `backlog` does the same for
mail that is too old to be remembered, and `lazy_expunge` keeps deletions from looking like moves.

Only `reading` does any I/O.
"""
