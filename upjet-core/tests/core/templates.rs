use upjet_core::Template;

fn value_of(name: &str) -> Option<String> {
    match name {
        "external_name" => Some("a/b".into()),
        "parameters.role" => Some("Ad/min".into()),
        _ => None,
    }
}

fn template(source: &str) -> Template {
    source.parse().unwrap()
}

#[test]
fn an_id_is_rendered_and_read_back() {
    for (source, id) in [
        ("{{.external_name}}", "a/b"),
        ("{{ .parameters.role }}/{{ .external_name }}", "Ad/min/a/b"),
        (
            "{{ .external_name }}/{{ .parameters.role | ToLower }}",
            "a/b/ad/min",
        ),
        (
            r#"{{ "{{" }}{{ .parameters.role | ToUpper }}:{{ .external_name }}"#,
            "{{AD/MIN:a/b",
        ),
    ] {
        assert_eq!(template(source).render(&value_of).unwrap(), id);
        assert_eq!(
            template(source).external_name_in(id, &value_of).as_deref(),
            Some("a/b")
        );
    }
}

#[test]
fn a_variable_without_a_value_ends_at_the_nearest_separator() {
    let template = template("arn:{{ .state.x }}:{{ .external_name }}:{{ .state.y }}");
    assert_eq!(
        template
            .external_name_in("arn:1:a:b:2", &value_of)
            .as_deref(),
        Some("a:b")
    );
    assert_eq!(template.external_name_in("urn:1:a:2", &value_of), None);
    assert_eq!(
        template.render(&value_of).unwrap_err().to_string(),
        "{{ .state.x }} has no value"
    );
}

#[test]
fn a_bad_template_says_what_is_wrong() {
    for (source, problem) in [
        ("{{ .external_name", "never closed"),
        ("{{ .name }}", "`.name` is not a variable"),
        ("{{ .parameters. }}", "is not a variable"),
        ("{{ .external_name | Title }}", "`Title` is not a function"),
    ] {
        let error = source.parse::<Template>().unwrap_err().to_string();
        assert!(error.contains(problem), "{error}");
    }
}

#[test]
fn functions_cut_a_value_and_or_takes_the_first_there_is() {
    for (source, expected) in [
        (r#"{{ .external_name | TrimPrefix "a/" }}"#, "b"),
        (r#"{{ .external_name | TrimPrefix "b" }}"#, "a/b"),
        (r#"{{ .parameters.role | AfterLast "/" }}"#, "min"),
        (r#"{{ .parameters.role | AfterLast ":" }}"#, "Ad/min"),
        (
            "{{ or .state.x .parameters.role .external_name }}",
            "Ad/min",
        ),
    ] {
        assert_eq!(template(source).render(&value_of).unwrap(), expected);
    }
    assert!(
        template("{{ or .state.x .state.y }}")
            .render(&value_of)
            .is_err()
    );
    assert!(
        "{{ .external_name | AfterLast }}"
            .parse::<Template>()
            .is_err()
    );
}
