from tensorlet.runtime.native.trial import Trial


def choices(trial, runs, shared, alone):
    """The ways that it takes while a run lasts so long in each."""
    taken = []
    for _ in range(runs):
        taken.append(trial.shares())
        trial.record(taken[-1], shared if taken[-1] else alone)
    return taken


def test_it_tries_both_ways_and_then_mostly_takes_the_quicker():
    assert choices(Trial(), 4, shared=1, alone=2) == [True, False, True, True]
    assert choices(Trial(), 4, shared=2, alone=1) == [True, False, False, False]
    assert choices(Trial(), 320, shared=1, alone=2).count(False) == 11


def test_it_follows_a_change_of_the_machine_in_either_direction():
    trial = Trial()
    choices(trial, 64, shared=1, alone=2)
    assert choices(trial, 5, shared=3, alone=2) == [True, True, True, False, False]
    assert all(choices(trial, 40, shared=1, alone=2)[-10:])


def test_an_interrupted_run_changes_nothing():
    trial = Trial()
    choices(trial, 5, shared=1, alone=2)
    trial.record(True, 100)
    assert trial.shares()
