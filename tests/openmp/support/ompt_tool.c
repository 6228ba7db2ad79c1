// Prints each OMPT device callback, without addresses. With EMI set, it asks for those forms.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <omp-tools.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static ompt_id_t open_region = 1000;

static const char *whose(const void *code) {
  Dl_info info;
  return code && dladdr(code, &info) && !strstr(info.dli_fname, ".so") ? "program" : "elsewhere";
}

static void initialize_device(int device, const char *type, ompt_device_t *handle,
                              ompt_function_lookup_t lookup, const char *documentation) {
  (void)lookup, (void)documentation;
  printf("ompt initialize %d %d\n", device, type && handle);
}

static void finalize_device(int device) { printf("ompt finalize %d\n", device); }

static void load(int device, const char *file, int64_t offset, void *vma, size_t bytes, void *host,
                 void *address, uint64_t module) {
  (void)file, (void)offset, (void)vma, (void)address, (void)module;
  printf("ompt load %d %zu %.3s\n", device, bytes, (char *)host + 1);
}

static void unload(int device, uint64_t module) {
  (void)module;
  printf("ompt unload %d\n", device);
}

static void target(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int device,
                   ompt_data_t *task, ompt_id_t id, const void *code) {
  int is_paired = endpoint == ompt_scope_begin ? id != open_region : id == open_region;
  open_region = id;
  printf("ompt target %d %d %d %d %d %s\n", kind, endpoint, device, !!task, is_paired, whose(code));
}

static void data(ompt_id_t region, ompt_id_t id, ompt_target_data_op_t operation, void *from,
                 int from_device, void *to, int to_device, size_t bytes, const void *code) {
  (void)id, (void)from, (void)to;
  printf("ompt data %d %d %d %zu %d %s\n", operation, from_device, to_device, bytes,
         region == open_region, whose(code));
}

static void submit(ompt_id_t region, ompt_id_t id, unsigned teams) {
  (void)id;
  printf("ompt submit %u %d\n", teams, region == open_region);
}

static void target_emi(ompt_target_t kind, ompt_scope_endpoint_t endpoint, int device,
                       ompt_data_t *task, ompt_data_t *target_task, ompt_data_t *region,
                       const void *code) {
  (void)target_task;
  if (endpoint == ompt_scope_begin)
    region->value = open_region + 1;
  target(kind, endpoint, device, task, region->value, code);
}

static void data_emi(ompt_scope_endpoint_t endpoint, ompt_data_t *target_task, ompt_data_t *region,
                     ompt_id_t *id, ompt_target_data_op_t operation, void *from, int from_device,
                     void *to, int to_device, size_t bytes, const void *code) {
  (void)target_task;
  if (endpoint == ompt_scope_begin)
    *id = bytes + 1;
  printf("ompt emi %d %d %d %d\n", endpoint, *id == bytes + 1, !!from, !!to);
  data(region->value, *id, operation, from, from_device, to, to_device, bytes, code);
}

static void submit_emi(ompt_scope_endpoint_t endpoint, ompt_data_t *region, ompt_id_t *id,
                       unsigned teams) {
  printf("ompt emi %d\n", endpoint);
  submit(region->value, *id, teams);
}

static int initialize(ompt_function_lookup_t lookup, int host, ompt_data_t *tool) {
  (void)host, (void)tool;
  ompt_set_callback_t set = (ompt_set_callback_t)lookup("ompt_set_callback");
#define SET(event, function) set(ompt_callback_##event, (ompt_callback_t)function)
  SET(device_initialize, initialize_device);
  SET(device_finalize, finalize_device);
  SET(device_load, load);
  SET(device_unload, unload);
  if (getenv("EMI")) {
    SET(target_emi, target_emi);
    SET(target_data_op_emi, data_emi);
    SET(target_submit_emi, submit_emi);
  } else {
    SET(target, target);
    SET(target_data_op, data);
    SET(target_submit, submit);
  }
  return 1;
}

static void finalize(ompt_data_t *tool) {
  (void)tool;
  puts("ompt end");
}

ompt_start_tool_result_t *ompt_start_tool(unsigned version, const char *runtime) {
  static ompt_start_tool_result_t result = {initialize, finalize, {0}};
  (void)version, (void)runtime;
  return &result;
}
