import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_surveys import decision, detections
from scipy import optimize, special, stats
from sklearn.linear_model import LogisticRegression

import earmark
from earmark.surveys.logistic import fit_logistic
from earmark.surveys.sampling import STRATA, StratifiedSample, strata_of
from earmark.surveys.thresholds import read_thresholds
from earmark.surveys.validation import Target, validate_classes
from earmark.surveys.verdicts import apply_decisions


def drawn(size, seed, intercept=-1, slope=1):
    rng = np.random.default_rng(seed)
    scores = special.expit(rng.exponential(1.5, size).clip(0, 9) - 1).round(4)
    return scores, rng.random(size) < special.expit(intercept + slope * special.logit(scores))


def firth(scores, correct):
    """The log likelihood, plus half the log determinant of Fisher's information."""
    design = np.column_stack([np.ones(len(scores)), special.logit(scores)])

    def value(intercept, slope):
        chance = special.expit(design @ [intercept, slope])
        information = design.T @ np.diag(chance * (1 - chance)) @ design
        return (
            stats.bernoulli.logpmf(correct, chance).sum() + np.log(np.linalg.det(information)) / 2
        )

    return value


def owls(scores):
    events = [(0, start, start + 0.5, "owl", score) for start, score in enumerate(scores)]
    return detections([("a.wav", None, len(scores))], events)


def validated(scores, correct, reviewed, target=None):
    rows = [decision(n, n + 0.5, "owl" if correct[n] else "-owl") for n in reviewed]
    return validate_classes(apply_decisions(owls(scores), rows), target or Target()).classes["owl"]


@pytest.mark.parametrize("kind", ["mixed", "separated", "all right"])
def test_the_fit_and_its_profile_interval_equal_a_general_optimisers(kind):
    scores, mixed = drawn(30, 1)
    correct = {"mixed": mixed, "separated": scores > 0.7, "all right": scores > 0}[kind]
    value, curves = firth(scores, correct), fit_logistic(scores, correct).coefficients
    best = optimize.minimize(lambda b: -value(*b), [0, 0], method="Nelder-Mead", tol=1e-7)
    assert curves[0] == pytest.approx(best.x, abs=1e-4)
    for slope in (curves[:, 1].min(), curves[:, 1].max()):
        near = curves[curves[:, 1] == slope][0, 0]
        bracket = near - 0.5, near + 0.5
        profile = optimize.minimize_scalar(lambda a, b=slope: -value(a, b), bracket).fun
        assert 2 * (profile - best.fun) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=0.05)


def test_a_large_sample_gives_plain_logistic_regression():
    scores, correct = drawn(3000, 2)
    plain = LogisticRegression(C=1e9).fit(special.logit(scores)[:, None], correct)
    expected = [plain.intercept_[0], plain.coef_[0, 0]]
    assert fit_logistic(scores, correct).coefficients[0] == pytest.approx(expected, abs=0.005)


def test_equal_scores_give_the_share_with_half_a_success_and_half_a_failure():
    fit = fit_logistic(np.ones(12), np.arange(12) > 1)
    assert fit.probabilities(np.array([0.5, 1]))[0] == pytest.approx(10.5 / 13)


@given(st.integers(0, 999), st.sampled_from([0.6, 0.9, 0.99]), st.booleans())
def test_the_threshold_is_the_lowest_score_that_reaches_the_target(seed, value, is_probability):
    scores, correct = drawn(150, seed)
    result = validated(scores, correct, np.argsort(scores)[::4], Target(value, is_probability))
    chance = fit_logistic(result.scores, result.correct).probabilities(scores)[0]
    pool = np.min if is_probability else np.mean
    reaching = [score for score in scores if pool(chance[scores >= score]) >= value]
    threshold, low, high = result.threshold
    assert low <= threshold == min(reaching, default=1) <= high
    assert result.kept == (scores >= threshold).sum()
    if reaching:
        assert result.precision[0] == pytest.approx(chance[scores >= threshold].mean(), abs=1e-4)


def test_the_interval_holds_the_true_threshold_about_as_often_as_it_says():
    holds = []
    for seed in range(60):
        scores, correct = drawn(400, seed)
        found, chance = owls(scores), special.expit(special.logit(scores) - 1)
        chosen = StratifiedSample(found).remaining(apply_decisions(found, []))
        _, low, high = validated(scores, correct, chosen).threshold
        holds.append(low <= min(s for s in scores if chance[scores >= s].mean() >= 0.9) <= high)
    assert np.mean(holds) >= 0.88


def test_no_threshold_is_drawn_from_scores_that_nobody_reviewed():
    scores, right = np.linspace(0.1, 0.99, 200).round(4), np.ones(200, bool)
    assert validated(scores, right, range(9)).note == "under 10 reviewed"
    assert validated(scores, ~right, range(30)).threshold is None
    assert validated(scores, right, range(170, 200)).threshold[0] > 0.75
    assert validated(scores, right, range(0, 200, 5)).threshold[0] == 0.1
    assert validated(scores, ~right, range(0, 200, 5)).threshold[0] == 1


@given(st.integers(0, 999), st.integers(1, 120), st.integers(1, 60))
def test_the_sample_is_even_over_strata_and_goes_on_where_it_stopped(seed, events, size):
    scores, _ = drawn(events, seed)
    found, strata = owls(scores), strata_of(scores)
    sample, fresh = StratifiedSample(found), apply_decisions(found, [])
    chosen = sample.remaining(fresh, size).tolist()
    assert len(set(chosen)) == len(chosen) == min(size, events)
    taken, sizes = (np.bincount(own, minlength=STRATA) for own in (strata[chosen], strata))
    assert (taken[taken < sizes] >= taken.max() - 1).all()
    assert sample.remaining(fresh, size + 5).tolist()[: len(chosen)] == chosen
    begun = apply_decisions(found, [decision(n, n + 0.5, "owl") for n in chosen[:7]])
    assert sample.remaining(begun, size).tolist() == chosen[7:]


def test_the_sample_is_random_within_a_stratum():
    found = owls(np.full(5000, 0.5))
    chosen = StratifiedSample(found).remaining(apply_decisions(found, []), 500)
    assert stats.kstest(chosen / 5000, "uniform").pvalue > 0.01


def test_decisions_that_the_model_learned_from_are_replaced_by_new_ones():
    events = [(0, n, n + 0.5, "owl", 0.5) for n in range(40)]
    found = detections([("a.wav", None, 40)], events, model="new", trained_on=["/survey"])
    verdicts = apply_decisions(found, [decision(n, n + 0.5, "owl") for n in range(20)])
    validation = validate_classes(verdicts, Target())
    assert (validation.thresholds.by_label, "Left out 20" in validation.notes[0]) == ({}, True)
    assert sorted(StratifiedSample(found).remaining(verdicts, 20)) == list(range(20, 40))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Limits\n\nSpecies;Threshold\nOWL;0,75\nfox;\n", {"owl": 0.75}),
        ("label,threshold\nowl,75%\nfox,1\nowl,0.75\n", {"owl": 0.75, "fox": 1}),
        ("label,threshold\nowl,75\n", "line 2: '75' is not a number from 0 to 1"),
        ("label,threshold\nowl,0.5\nOwl,0.6\n", "line 3: .* another threshold"),
        ("label,threshold\nowel,0.5\n", "no class 'owel'"),
        ("label,threshold,model\nowl,0.5,old\n", "another model"),
        ("path,label\na.wav,owl\n", "'label' and 'threshold'"),
    ],
)
def test_tables_of_thresholds(tmp_path, text, expected):
    (table := tmp_path / "t.csv").write_text(text)
    if isinstance(expected, dict):
        assert read_thresholds(table).for_model("new", ["owl", "fox"]) == expected
    else:
        with pytest.raises(earmark.EarmarkError, match=expected):
            read_thresholds(table).for_model("new", ["owl", "fox"])
