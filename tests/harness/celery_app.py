"""A Celery application, as it would be written for RabbitMQ. A worker takes its URL from --broker."""

from celery import Celery
from celery.exceptions import Reject

app = Celery("jobs", backend="rpc://", set_as_current=False)
app.conf.update(task_acks_late=True, broker_transport_options={"confirm_publish": True})


@app.task(name="add")
def add(a, b):
    return a + b


@app.task(name="second_time_lucky", bind=True)
def second_time_lucky(task):
    if task.request.retries == 0:
        raise task.retry(countdown=0.1)
    return "lucky"


@app.task(name="poison")
def poison():
    raise Reject("no luck", requeue=True)
