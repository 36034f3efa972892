"""Which request starts next, and what each outcome leads to. No network I/O; time is an argument.

frontier, queues, disk_queue      the order of requests, within the limits of hosts and sites
slots                             the counters of one request in progress
request_policy                    whether a request may be sent, and its headers
retry_policy, redirect_policy     whether an outcome is final
circuit_breaker, rate_limiter     the state of one origin or site
"""
