// Pointers into mapped data, and device addresses on the host.
#include "check.h"

static void a_pointer_finds_its_data(void) {
  int a[16] = {0}, *base = a, *inside = a + 9;
#pragma omp target data map(tofrom : base[8 : 4])
  {
    // `base` lies before the mapping, but within its extended range.
#pragma omp target
    {
      ON_DEVICE();
      base[8] = 1;
      *inside = 2;
    }
    CHECK(a[8] == 0 && a[9] == 0); // stale
  }
  CHECK(a[8] == 1 && a[9] == 2);
}

static void a_pointer_finds_data_of_the_same_construct(void) {
  int a[4] = {0}, *p = a + 1, same = 0;
#pragma omp target map(p[0 : 0]) map(tofrom : a) map(from : same)
  {
    ON_DEVICE();
    same = p == a + 1;
  }
  CHECK(same);
}

int *global;

// clang 19 passes these as a pointer and its object, and the kernel takes the object.
static void a_mapped_pointer_is_a_kernel_argument(void) {
  int a[4] = {0}, *local = a;
  global = a;
#pragma omp target map(local, local[1 : 2])
  {
    ON_DEVICE();
    local[1] = 1;
  }
#pragma omp target map(global[2 : 2])
  {
    ON_DEVICE();
    global[3] = 3;
  }
  CHECK(a[1] == 1 && a[3] == 3 && local == a && global == a && !PRESENT(a + 2));
}

static void null_stays_null(void) {
  int *null = NULL, is_null = 0;
#pragma omp target map(null[0 : 0]) map(from : is_null)
  {
    ON_DEVICE();
    is_null = null == NULL;
  }
  CHECK(is_null);
}

static void device_addresses(void) {
  int a[4] = {1, 2, 3, 4}, *p = a, *device = NULL;
#pragma omp target data map(tofrom : a)
  {
#pragma omp target data use_device_ptr(p)
    device = p;
    CHECK(p == a && device != a && device == omp_get_mapped_ptr(a, omp_get_default_device()));
#pragma omp target is_device_ptr(device)
    {
      ON_DEVICE();
      device[1] = 20;
    }
#pragma omp target data use_device_addr(a)
    {
      CHECK(a == device);
#pragma omp target has_device_addr(a)
      {
        ON_DEVICE();
        a[2] = 30;
      }
    }
  }
  CHECK(a[1] == 20 && a[2] == 30);
}

int main(void) {
  a_pointer_finds_its_data();
  a_pointer_finds_data_of_the_same_construct();
  a_mapped_pointer_is_a_kernel_argument();
  null_stays_null();
  device_addresses();
  return passed();
}
