//! A thread's folder: its clone, attachments and diffs.
