pub fn plugin() -> offload_plugin_api::PluginRef {
    unimplemented!()
}
