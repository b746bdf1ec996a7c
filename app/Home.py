"""The dashboard's entry point: `streamlit run app/Home.py [-- STUDY ...]`."""

import sys

from cognitive_taskonomy.app.dashboard import run

run(sys.argv[1:])
