"""Every number that decides whether a cue is a shortcut or the meaning, and how it is treated, with its reason.

A cue *explains* the share of the labels' entropy that a calibrated linear model of it removes, out of fold.
The numbers with which a rule detects its sign, such as a test's significance level, stand beside that rule.
"""

# The suspicion that each sign brings, from 0 (surely the meaning) to 1.
FORM = 0.7  # a tag or a length can be what the label means, so form alone is never sure
INDEPENDENCE = 0.35  # in short or templated texts, a meaningful word can be independent of the others too
UNSUPPORTED_MEANING = 0.6  # at most: a word may mean something in this field that the word model does not know
ONE_SOURCE = 0.7  # at most: a product's own words occur in one source too, and are its meaning
OVERRIDES_TEXT = 0.7  # an honest word adds to what a text says, and does not settle the answer
CHANGES_MOST_ANSWERS = 0.35  # a strong honest word does that too, so it takes a second sign

# Of the suspicion of all the signs together.
LIKELY = 0.5  # from here a cue is more likely a shortcut than the meaning, and commands ask about it
WORTH_TRYING = 0.3  # one weak sign is enough for a trial, since the trial and not the sign decides

# Of the share of a model's answers that inserting a word changes.
OVERRIDING_RATE = 0.85  # the rest are texts on which the model is surest
CHANGING_RATE = 0.5

# Of a word beside other words that push a model the same way.
RIVAL_STRENGTH = 0.7  # a word that pushes with this share of another's strength is its rival
FEWEST_RIVALS = 2  # with so many, a word is one of a kind of words, as meaningful ones are
RARE_ANSWER = 0.25  # many honest words each suffice for a rarer answer, such as abuse or spam
EXPLAINS_ANSWER = 0.7  # unless so many of the texts with that answer have the one word

# Of a cue's precision.
STRONG_LIFT = 0.3  # of the way from a label's share to certainty; weaker cues are too many to treat one by one
NEVER_FAILS = 0.99  # an offset then has no rows to learn against, and the cue may be what the label means

# Of a cue's strength beside that of the strongest one.
WORTH_MENTIONING = 0.2  # a weaker cue can't matter until the strongest is gone

# Of what a cue explains.
RELATED = 0.015  # by word overlap, for the label to be about how two texts relate; more than chance gives
WORTH_ASSESSING = 0.02  # by one phrase of single texts, for `auto` to weigh the evidence on it
WORTH_ACTING_UNASKED = 0.10  # by all the guessed cues. Below this, a mistake costs as much as the shortcut
WORTH_SHUFFLING = 0.04  # shuffling costs no row its weight, so a weak cue is worth it
WORTH_COUNTERING = 0.05  # counter pairs lengthen a run by three quarters
WORTH_OFFSETTING = 0.10  # below this, an offset costs more on dev than the shortcut can cost

# Of the balanced accuracy that is lost without a cue, on held-out rows.
MOST_COST_OF_A_GUESS = 0.05  # the cue may be the meaning, and then this is what the model loses in use

# Of a trial on evidence from outside the table.
WORTH_ADVISING = 0.005  # of AUROC; a smaller gain is within what a change of seed does to an encoder
FADED_CORRELATION = 0.5  # of the correlation in the table. A meaningful word keeps more of it in the traffic
CLEARLY_FADED = 2.5  # standard errors, which allows for trying several cues

# Of what an encoder can learn from counter pairs.
FEWEST_LAYERS = 4  # a shallower one does not learn to compare word order, and counter pairs only cost it accuracy
FEWEST_ROWS_FOR_ORDER = 5000  # a shorter run ends before it learns word order
MOST_COST_OF_PAIRS = 0.03  # in accuracy on held-out real rows. With more, word order does not decide a match here

# Of a word that takes a named one's place.
EXCLUSIVE = 0.1  # two words exclude each other if they co-occur at this share of the rate that their labels predict
SIGNIFICANCE = 0.01  # the chance that any seems to by luck
