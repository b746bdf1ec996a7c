"""The catalogue of HCP task fMRI: which event files are the paper's 23 states (its Table 1)."""

from precompute.datasets.dataset import Origin, State

TR_SECONDS = 0.72

RUN_FRAMES = {
    "WM": 405,
    "MOTOR": 284,
    "EMOTION": 176,
    "GAMBLING": 253,
    "LANGUAGE": 316,
    "SOCIAL": 274,
    "RELATIONAL": 232,
}

_LABELS: dict[tuple[str, str], dict[str, str]] = {
    ("WM", "Working memory"): {
        f"{load}bk_{category}": f"{load}-back {category}"
        for load in (0, 2)
        for category in ("body", "faces", "places", "tools")
    },
    ("MOTOR", "Motor"): {"lf": "Left foot", "rf": "Right foot", "lh": "Left hand", "rh": "Right hand", "t": "Tongue"},
    ("EMOTION", "Emotion"): {"fear": "Fear", "neut": "Neutral"},
    ("GAMBLING", "Gambling"): {"loss": "Loss", "win": "Win"},
    ("LANGUAGE", "Language"): {"math": "Math", "story": "Story"},
    ("SOCIAL", "Social cognition"): {"mental": "Mental", "rnd": "Random"},
    ("RELATIONAL", "Relational processing"): {"match": "Match", "relation": "Relation"},
}

STATES = [
    State(task, event_file, paradigm, label)
    for (task, paradigm), labels in _LABELS.items()
    for event_file, label in labels.items()
]

# As in the HCP's own designs. The other event files subdivide the blocks, or mark their boundaries.
NUISANCE_STATES = [State("MOTOR", "cue", "Motor", "Cue")]

_CATEGORIES = ("body", "faces", "places", "tools")
_MOVEMENTS = [f"MOTOR_{movement}" for movement in _LABELS["MOTOR", "Motor"]]
_LOADS = {load: f"({' + '.join(f'WM_{load}_{category}' for category in _CATEGORIES)}) / 4" for load in ("0bk", "2bk")}

# The HCP's standard contrasts.
CONTRASTS = {
    "2bk-0bk": f"{_LOADS['2bk']} - {_LOADS['0bk']}",
    **{
        f"{category}-avg": f"(WM_0bk_{category} + WM_2bk_{category} - {_LOADS['0bk']} - {_LOADS['2bk']}) / 2"
        for category in _CATEGORIES
    },
    **{f"{name.removeprefix('MOTOR_')}-avg": f"{name} - ({' + '.join(_MOVEMENTS)}) / 5" for name in _MOVEMENTS},
    "faces-shapes": "EMOTION_fear - EMOTION_neut",
    "reward-punish": "GAMBLING_win - GAMBLING_loss",
    "story-math": "LANGUAGE_story - LANGUAGE_math",
    "tom-random": "SOCIAL_mental - SOCIAL_rnd",
    "rel-match": "RELATIONAL_relation - RELATIONAL_match",
}

# Neuromatch's notebook for its 100-subject set spells one event file differently.
EVENT_FILE_ALIASES = {"ment": "mental"}

DATA_TERMS = (
    "Derived from WU-Minn Human Connectome Project data, and to be passed on only under its Open Access Data Use "
    "Terms (https://www.humanconnectome.org/study/hcp-young-adult/document/"
    "wu-minn-hcp-consortium-open-access-data-use-terms). Publications must carry this acknowledgement: "
    '"Data were provided [in part] by the Human Connectome Project, WU-Minn Consortium (Principal Investigators: '
    "David Van Essen and Kamil Ugurbil; 1U54MH091657) funded by the 16 NIH Institutes and Centers that support the "
    "NIH Blueprint for Neuroscience Research; and by the McDonnell Center for Systems Neuroscience at Washington "
    'University."'
)

ORIGIN = Origin("HCP task fMRI", "measured", "Task fMRI of the Human Connectome Project's young adults.", DATA_TERMS)
