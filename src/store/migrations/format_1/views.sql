-- What the operator's commands read of a database of format 1, as format 2 has it. A temporary table or view hides
-- the file's table of the same name.
PRAGMA temp_store = MEMORY;

CREATE TEMP TABLE thread_parts (channel, root, kind, number, value);
CREATE TEMP TABLE long_texts (channel, ts, text);
CREATE TEMP TABLE steps (channel, root, turn, number, step);
CREATE TEMP TABLE spending (channel, root, turn, agent, model, input, output, cached, cost, unpriced);
CREATE TEMP TABLE spending_totals (day, channel, person, rule, agent, model, input, output, cached, cost, unpriced);
CREATE TEMP TABLE names (id, name);

CREATE TEMP VIEW threads AS
    SELECT channel, root, coalesce(upgrade_state(state, root), 'format 1: ' || state) AS state, unfinished, caught_up
    FROM main.threads;

CREATE TEMP VIEW approvals AS
    SELECT rowid AS rowid, channel, root, id, coalesce(upgrade_subject(subject), subject) AS subject,
        coalesce(upgrade_card_outcome(closing), closing) AS closing, closed_at, at
    FROM main.approvals;

CREATE TEMP VIEW receipts AS
    SELECT rowid AS rowid, channel, root, nullif(id, 0) AS id, user, way, target,
        coalesce(upgrade_receipt(result), result) AS result, at
    FROM main.receipts;
