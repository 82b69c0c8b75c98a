"""Other versions of a framework than the locked one: releases, checkouts and git revisions."""
