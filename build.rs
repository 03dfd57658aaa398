fn main() {
    // `sqlx::migrate!` embeds the files that exist, and would not notice a new one.
    println!("cargo:rerun-if-changed=migrations");
    // Nor would the embedded console.
    println!("cargo:rerun-if-changed=web");
}
