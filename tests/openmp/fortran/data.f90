! Each kind of Fortran variable has a copy of its own on the device.
module state
  implicit none
  integer :: factor = 1
  !$omp declare target(factor)
  type mesh
    integer :: id
    integer, allocatable :: cells(:)
  end type
contains
  subroutine scale(values)
    integer :: values(:), i
    !$omp target teams distribute parallel do map(tofrom: values)
    do i = 1, size(values)
      values(i) = factor*values(i)
    end do
  end subroutine
end module

program data
  use omp_lib
  use state
  implicit none
  integer, allocatable :: grid(:, :)
  integer, pointer :: line(:)
  type(mesh) :: m
  logical :: on_host
  integer :: i, j

  !$omp target map(from: on_host)
  on_host = omp_is_initial_device()
  !$omp end target
  if (on_host) error stop 'the region ran on the host'

  allocate (grid(3:9, 5), source=1)
  !$omp target enter data map(to: grid)
  !$omp target teams distribute parallel do collapse(2)
  do j = 1, 5
    do i = 3, 9
      grid(i, j) = grid(i, j) + i*j
    end do
  end do
  if (any(grid /= 1)) error stop 'the device shares the array'
  !$omp target exit data map(from: grid)
  if (grid(9, 5) /= 46 .or. grid(3, 1) /= 4) error stop 'allocatable'

  factor = 3
  !$omp target update to(factor)
  factor = 0
  allocate (line(20), source=2)
  call scale(line(5:10))
  if (sum(line) /= 14*2 + 6*6) error stop 'pointer, section or global'

  allocate (m%cells(8), source=0)
  !$omp target parallel do map(tofrom: m%cells)
  do i = 1, 8
    m%cells(i) = i
  end do
  if (sum(m%cells) /= 36) error stop 'component'
  print *, 'passed'
end program
