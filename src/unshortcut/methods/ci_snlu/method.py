"""CI-sNLU and its ablations.

Meaning causes the label, and a shortcut only correlates with it. So two rows that the model represents alike,
but that have different labels, expose a shortcut. With h for the model's features and W, c for its head:

1. `shallow.py`: train a shallow model, and give each row its features g under that model.
2. `add.py`: minimise the cross-entropy of softmax(W(h + g) + c). No gradient reaches g.
3. `retrospection.py`: before each epoch but the first, find the counter pairs (`search.py`), and add alpha times
   the mean h of a row's partners to its g. `counter_pairs.py` picks some for the report.
4. Predict from h alone, which is a stock checkpoint. `with_bias.py` predicts from h + g instead.
"""

from unshortcut.methods.ci_snlu.add import Add, ProductOfFeatures
from unshortcut.methods.ci_snlu.shallow import Shallow
from unshortcut.methods.debiasing import Debiasing

CI_SNLU = Debiasing(Shallow(), Add, retrospection=True, about="shallow features, ADD, retrospection")
WITHOUT_RETROSPECTION = Debiasing(Shallow(), Add, about="ablation: ADD alone")
WITH_POE = Debiasing(Shallow(), ProductOfFeatures, retrospection=True, about="ablation: PoE for ADD")
WITH_POE_WITHOUT_RETROSPECTION = Debiasing(Shallow(), ProductOfFeatures, about="ablation: both")
