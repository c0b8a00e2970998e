"""The thresholds that decide whether a cue is treated, each with its reason.

A cue *explains* the share of the labels' entropy that a calibrated linear model of it removes, out of fold.
"""

# Of suspicion.
LIKELY = 0.5  # from here a cue is more likely a shortcut than the meaning, and commands ask about it
WORTH_TRYING = 0.3  # from here a cue is tried on evidence from outside the table
SURE = 0.9  # from here `auto` treats it unasked

# Of a cue's precision.
STRONG_LIFT = 0.3  # of the way from a label's share to certainty; weaker cues are too many to treat one by one
NEVER_FAILS = 0.99  # an offset then has no rows to learn against, and the cue may be what the label means

# Of what a cue explains.
RELATED = 0.015  # by word overlap, for the label to be about how two texts relate; more than chance gives
WORTH_ASSESSING = 0.02  # by one phrase of single texts, for `auto` to weigh the evidence on it
WORTH_ACTING_UNASKED = 0.10  # by all those on which it agrees. Below this, a mistake costs as much as the shortcut
WORTH_SHUFFLING = 0.04  # shuffling costs no row its weight, so a weak cue is worth it
WORTH_COUNTERING = 0.05  # made rows lengthen a run by three quarters
WORTH_OFFSETTING = 0.10  # below this, an offset costs more on dev than the shortcut can cost

# Of the balanced accuracy that is lost without a cue, on held-out rows.
MOST_COST_OF_A_GUESS = 0.05  # the cue may be the meaning, and then this is what the model loses in use

# Of the AUROC that a stand-in gains on evidence from outside the table.
WORTH_ADVISING = 0.005  # a smaller gain is within what a change of seed does to an encoder

# Of what an encoder can learn from counter pairs.
FEWEST_LAYERS = 4  # a shallower one does not learn to compare word order, and made rows only cost it accuracy
FEWEST_ROWS_FOR_ORDER = 5000  # a shorter run ends before it learns word order
MOST_COST = 0.03  # in accuracy on held-out real rows. With more, word order does not decide a match in this table

# Of a word that takes a named one's place.
EXCLUSIVE = 0.1  # two words exclude each other if they co-occur at this share of the rate that their labels predict
SIGNIFICANCE = 0.01  # the chance that any seems to by luck
