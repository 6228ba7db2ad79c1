use offload_runtime::openmp::*;
pub struct Paused;
impl Paused {
    pub fn resume_in_child(self) {}
}
pub fn pause() -> Paused {
    Paused
}
pub fn start_from_env(_: &OpenMp, _: bool) {}
pub fn finish_before_abort() {}
pub fn connect_tool() {}
pub fn set_info(_: &OpenMp, _: u32) {}
pub fn mapping_table(_: &offload_runtime::Device, _: &[Mapping]) -> String {
    String::new()
}
