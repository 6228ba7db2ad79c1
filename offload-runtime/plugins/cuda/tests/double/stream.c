// Streams and events. Nothing runs until it is waited for, so a missing wait shows.
#include "double.h"

struct CUstream_st {
  Object object;
  Command *first, *last;
  size_t submitted, finished;
};

struct CUevent_st {
  Object object;
  CUstream stream;
  size_t count;
};

void submit(CUstream stream, Command command) {
  check(stream, "stream");
  Command *copy = malloc(sizeof *copy);
  *copy = command;
  *(stream->first ? &stream->last->next : &stream->first) = copy;
  stream->last = copy;
  stream->submitted++;
}

static CUresult finish(CUstream stream, size_t count) {
  for (; stream->finished < count; stream->finished++) {
    Command *command = stream->first;
    stream->first = command->next;
    if (!stream->object.context->fault)
      command->run(command);
    free(command->arguments);
    free(command);
  }
  return stream->object.context->fault;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  ENTER_CONTEXT();
  REQUIRE(flags == CU_STREAM_NON_BLOCKING, "the stream would wait for the default stream");
  LOG("new stream\n");
  return *stream = create("stream", sizeof **stream), CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  ENTER_CONTEXT();
  destroy(stream, "stream");
  REQUIRE(!stream->first, "nobody waited for the stream's commands");
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  ENTER_CONTEXT();
  check(stream, "stream");
  return finish(stream, stream->submitted);
}

static void run_wait(Command *wait) { finish(wait->awaited, wait->awaited_count); }

static void check_recorded(CUevent event) {
  check(event, "event");
  REQUIRE(event->stream, "the event was never recorded");
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  ENTER_CONTEXT();
  check_recorded(event);
  REQUIRE(!flags, "unexpected flags");
  submit(stream,
         (Command){.run = run_wait, .awaited = event->stream, .awaited_count = event->count});
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  ENTER_CONTEXT();
  REQUIRE(flags == CU_EVENT_DISABLE_TIMING, "unexpected flags");
  return *event = create("event", sizeof **event), CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  ENTER_CONTEXT();
  destroy(event, "event");
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  ENTER_CONTEXT();
  check(event, "event");
  check(stream, "stream");
  event->stream = stream, event->count = stream->submitted;
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  ENTER_CONTEXT();
  check_recorded(event);
  return finish(event->stream, event->count);
}

// The commands run after the answer, so that polling ends.
CUresult cuEventQuery(CUevent event) {
  ENTER_CONTEXT();
  check_recorded(event);
  bool is_reached = event->stream->finished >= event->count;
  finish(event->stream, event->count);
  return is_reached ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}
