//! Which reactions are added, and which are taken off again.

use super::*;

#[test]
fn reactions_that_find_no_room_are_dropped() {
    let mut rig = OutboxRig::new();
    (0..40).for_each(|number| {
        rig.push(number, Write::AddReaction { message: Ts(number), reaction: StatusReaction::Waiting })
    });
    assert_eq!(rig.flush().len(), 25);

    rig.wait(61);

    assert_eq!((rig.flush().len(), rig.planner.pending()), (0, 0));
}

#[test]
fn only_reactions_that_were_added_are_removed_also_after_a_restart() {
    for restarts in [false, true] {
        let mut rig = OutboxRig::new();
        (0..40).for_each(|ts| rig.push(1, Write::AddReaction { message: Ts(ts), reaction: StatusReaction::Waiting }));
        assert_eq!(rig.flush().len(), 25);
        if restarts {
            rig.crash();
        }
        (0..40)
            .for_each(|ts| rig.push(1, Write::RemoveReaction { message: Ts(ts), reaction: StatusReaction::Waiting }));

        let mut removed = Vec::new();
        for _ in 0..4 {
            removed.extend(writes(&rig.flush()));
            rig.wait(61);
        }

        assert_eq!(
            removed,
            Vec::from_iter(
                (0..25).map(|ts| Write::RemoveReaction { message: Ts(ts), reaction: StatusReaction::Waiting })
            )
        );
        assert_eq!(rig.database.place_of(&thread(1), &removed[0]).unwrap(), None);
    }
}

#[test]
fn a_reaction_is_removed_if_its_call_had_no_reply_and_not_if_it_was_refused() {
    for (failure, removals) in
        [(ApiError::Uncertain("no reply".into()), 1), (ApiError::Other("too_many_emoji".into()), 0)]
    {
        let mut rig = OutboxRig::new();
        rig.push(1, Write::AddReaction { message: Ts(5), reaction: StatusReaction::Waiting });
        let attempt = rig.calls().remove(0);
        rig.finish_attempt(&attempt, Err(failure));
        rig.wait(60);
        assert_eq!(rig.flush().len(), 0);
        rig.push(1, Write::RemoveReaction { message: Ts(5), reaction: StatusReaction::Waiting });
        assert_eq!(rig.flush().len(), removals);
    }
}
