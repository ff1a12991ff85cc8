from .api import aresume, arun, resume, run
from .config.documents import read_bytes, read_text
from .digests import digest_of
from .errors import (
    ContextOverflow,
    DMEError,
    InputError,
    ModelError,
    PluginError,
    PromptRefused,
    StopRun,
    require,
    suggest,
)
from .hookspecs import Register, hookimpl
from .journal.format import Sample
from .journal.reader import JournalReader
from .journal.result import Result, export, show
from .observer import Observer, Progress
from .registry import add_plugin
from .report.drawing import Exhibit, Table
from .report.write import write_report
from .seams.agent import Agent, AgentContext, Proposal, Sampler
from .seams.evaluator import Evaluator, EvaluatorContext, Executor, Outcome
from .seams.model import Capabilities, Message, Model, ModelContext, Prompt, Reply, Sampling, Usage
from .seams.settings import Count, Fraction, NonNegative, Positive, Settings
from .seams.strategy import (
    Candidate,
    Evaluate,
    Instruct,
    Needs,
    PolicyGradient,
    Propose,
    Request,
    Rescore,
    Selection,
    Strategy,
    StrategyContext,
    SubtrajectoryBalance,
    Trace,
    Train,
    Tuning,
    Weight,
)
from .standalone import Verification, evaluate, probe, strategy, verify
from .studies.api import compare
from .studies.results import StudyResults, load_study
from .trees.patches import BadPatch
from .trees.tree import Tree

__all__ = [
    "Agent",
    "AgentContext",
    "BadPatch",
    "Candidate",
    "Capabilities",
    "ContextOverflow",
    "Count",
    "DMEError",
    "Evaluate",
    "Evaluator",
    "EvaluatorContext",
    "Executor",
    "Exhibit",
    "Fraction",
    "InputError",
    "Instruct",
    "JournalReader",
    "Message",
    "Model",
    "ModelContext",
    "ModelError",
    "Needs",
    "NonNegative",
    "Observer",
    "Outcome",
    "PluginError",
    "PolicyGradient",
    "Positive",
    "Progress",
    "Prompt",
    "PromptRefused",
    "Proposal",
    "Propose",
    "Register",
    "Reply",
    "Request",
    "Rescore",
    "Result",
    "Sample",
    "Sampler",
    "Sampling",
    "Selection",
    "Settings",
    "StopRun",
    "Strategy",
    "StrategyContext",
    "StudyResults",
    "SubtrajectoryBalance",
    "Table",
    "Trace",
    "Train",
    "Tree",
    "Tuning",
    "Usage",
    "Verification",
    "Weight",
    "add_plugin",
    "aresume",
    "arun",
    "compare",
    "digest_of",
    "evaluate",
    "export",
    "hookimpl",
    "load_study",
    "probe",
    "read_bytes",
    "read_text",
    "require",
    "resume",
    "run",
    "show",
    "strategy",
    "suggest",
    "verify",
    "write_report",
]
