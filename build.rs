fn main() {
    // `sqlx::migrate!` embeds the files that exist, and would not notice a new one.
    println!("cargo:rerun-if-changed=migrations");
}
