"""The bodies of requests and replies. The server and the client share them."""

from mklserve.notices import Notice as Notice
from mklserve.schemas.base import *
from mklserve.schemas.evidence import *
from mklserve.schemas.predictions import *
from mklserve.schemas.requests import *
from mklserve.schemas.resources import *
from mklserve.schemas.retests import *
