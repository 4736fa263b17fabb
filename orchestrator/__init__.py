"""The analyst's side: enrolment, requests, rounds and results."""
